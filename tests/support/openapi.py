"""The API's routes, as its OpenAPI document gives them, for tests that cover every one."""

import json

from payonce.codec import encode
from payonce.server import create_app

DOCUMENT = json.loads(encode(create_app(None).openapi_schema.to_schema()))
OPERATIONS = {
    (method.upper(), path): operation
    for path, methods in DOCUMENT["paths"].items()
    for method, operation in methods.items()
}
