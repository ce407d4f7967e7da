"""From a customer's browser to paid: payment links, their page, and saved methods."""
