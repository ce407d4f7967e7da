"""Adyen on loopback: stateful, strict about what it is sent, and able to fail on request.

Written from Adyen's documentation and OpenAPI files, and never compared with Adyen itself. Where
they are silent it takes the less convenient reading.

| To | Use |
|---|---|
| Point payonce at it | `AdyenDouble().settings`, inside `with` |
| Type a card into Drop-in | `adyen.drop_in()`, `adyen.drop_in(refusal=12)`, `(challenges=True)` |
| Make a call go wrong | `adyen.fail("payments", faults.dropped)`; the names are in `ROUTES` |
| Play the shopper, a bank or the Customer Area | The methods of `adyen.books` |
| Get its webhooks, to send late, twice or in any order | `adyen.signed(*adyen.new_items())` |
| See what it was sent | `adyen.received("captures")` |

Leaving `with` fails the test if a request, an answer or a webhook broke the OpenAPI files.
"""
