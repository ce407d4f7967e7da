"""The list of wallets, and a wallet."""

from payonce.commerce import reading, requests
from payonce.console.pages.commerce import filtered_page
from payonce.console.record_timeline import timeline_of
from payonce.console.routing import page
from payonce.console.visit import Answer, Visit
from payonce_model.commerce.wallets import Wallet
from payonce_model.lifecycles.wallet import WalletState


@page("GET", "/commerce/wallets")
async def list_wallets(visit: Visit) -> Answer:
    return visit.render("wallets", **await filtered_page(visit, Wallet, WalletState))


@page("GET", "/commerce/wallets/{wallet_id}")
async def show_wallet(visit: Visit) -> Answer:
    ours = visit.engine, visit.caller.merchant
    wallet = await requests.load(*ours, Wallet, visit.path("wallet_id"))
    moments, is_cut = await timeline_of(visit, [wallet])
    return visit.render(
        "wallet",
        wallet=await requests.show(*ours, Wallet, wallet.id),
        postings=await reading.list_transfers(
            visit.database, visit.merchant_id, wallet.id, visit.window()
        ),
        moments=moments,
        is_trail_cut=is_cut,
    )
