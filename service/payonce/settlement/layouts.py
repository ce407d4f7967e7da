"""A merchant's saved layouts, which read any later file that has the same header."""

from collections.abc import Sequence
from functools import partial

from payonce.db.paging import Window
from payonce.errors import invalid_request
from payonce.kernel.execute import CommandContext, Kernel
from payonce.kernel.kinds import RecordView, shaped
from payonce.kernel.records import list_records
from payonce.settlement.readers import Described, header_key
from payonce.settlement.readers.layouts import CustomLayout, parse_layout
from payonce_model.core.records import derived_id
from payonce_model.settlement.layouts import SavedLayout, save

# Each is tried on every file that is uploaded.
MAX_LAYOUTS = 100


class LayoutView(RecordView):
    name: str
    header: tuple[str, ...]
    definition: str


def layout_view(layout: SavedLayout, balance: object = None) -> LayoutView:
    return shaped(LayoutView, layout)


def layout_id(header: Sequence[str]) -> str:
    return derived_id("lay", *header_key(header))


async def list_layouts(kernel: Kernel, merchant_id: str) -> list[SavedLayout]:
    # Two that are saved at once may both pass the limit.
    page = await list_records(kernel, merchant_id, SavedLayout, Window(2 * MAX_LAYOUTS))
    return [each for each in page.data if isinstance(each, SavedLayout)]


async def saved_layouts(kernel: Kernel, merchant_id: str) -> list[Described]:
    return [
        Described(parse_layout(each.definition.encode()), each.header)
        for each in await list_layouts(kernel, merchant_id)
    ]


async def save_layout(
    kernel: Kernel, context: CommandContext, name: str, header: Sequence[str], layout: CustomLayout
) -> SavedLayout:
    definition = layout.to_toml()
    try:
        parse_layout(definition.encode())
    except ValueError as error:
        raise invalid_request(f"The layout cannot be saved: {error}.") from None
    new = SavedLayout(id=layout_id(header), name=name, header=tuple(header), definition=definition)
    others = [each for each in await list_layouts(kernel, context.merchant_id) if each.id != new.id]
    if len(others) >= MAX_LAYOUTS:
        raise invalid_request(f"A merchant can have {MAX_LAYOUTS} layouts.")
    return await kernel.execute(context, partial(save, layout=new))
