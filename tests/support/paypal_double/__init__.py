"""A stateful stand-in for PayPal, written from its OpenAPI files and its documentation.

    double.py    HTTP, access tokens, request ids, signed webhooks, and checks against the files
    faults.py    ways for one call to go wrong
    books.py     the account's balance and events, and the lists that report them
    orders.py    orders, authorizations, captures and refunds, and what a payer does
    disputes.py  inquiries, claims, chargebacks and reversals
    vault.py     setup tokens and payment tokens

Where PayPal does not say what happens, an attribute chooses, and tests try both answers.
It imports nothing from payonce's adapter.
"""
