"""The search index as it is stored, and as the records say that it should be."""

from sqlalchemy import select

from payonce.db import schema
from payonce.features import KINDS
from payonce.indexing import RECORD, searchable_record
from payonce.payments.search import searchable_payment
from payonce_model.core.records import Record
from payonce_model.payments.records import Payment


def _rows(world, table):
    return world.run(world.service.database.query(select(table)))


def stored_terms(world):
    return {tuple(row) for row in _rows(world, schema.search_terms)}


def derived_terms(world):
    return {
        (row["merchant_id"], term, row["position"])
        for table, family, searchable, prefix in (
            (schema.payments, Payment, searchable_payment, ""),
            (schema.records, Record, searchable_record, RECORD),
        )
        for row in _rows(world, table)
        for term in searchable(KINDS.stores[family].read(row)).terms(prefix)
    }
