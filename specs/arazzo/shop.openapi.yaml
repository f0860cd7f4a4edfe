openapi: 3.1.0
info: {title: Shop, version: 1.0.0}
servers:
  - url: https://shop.example
paths:
  /orders:
    post:
      operationId: createOrder
      requestBody:
        content:
          application/json:
            schema: {type: object, required: [item, email]}
      responses:
        "201": {description: The order's `id` and its `total` in cents.}
