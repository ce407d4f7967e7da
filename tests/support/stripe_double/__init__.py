"""Stripe on loopback: stateful, strict about what it is sent, and able to fail on request.

Written from Stripe's documentation and the SDK's types, and never compared with Stripe itself.

| To | Use |
|---|---|
| Point payonce at it | `StripeDouble().settings`, inside `with` |
| Make a call go wrong | `stripe.fail("intent.confirm", faults.dropped)`; names are in `routes` |
| Play the customer, bank or Dashboard | `stripe.intents`, `.refunds`, `.disputes`, `.payouts` |
| Limit it to N requests a second | `stripe.requests_per_second = N` |
| Get its events in the thin format | `map(stripe.thin, stripe.new_events())`, `stripe.ping()` |
| See what it holds | `stripe.books.all("charge")`, `stripe.books.events` |
| See what it was sent | `stripe.received("intent.confirm")` |

Leaving `with` fails the test if any request broke the SDK's types or the pinned version.
"""
