"""The Adyen adapter; start at adapter.py."""

# A second chargeback takes money that a reversal gave back, so it is a dispute of its own. Its id
# is the first one's with this after it, in webhooks and in reports.
SECOND_CHARGEBACK = "/second"
