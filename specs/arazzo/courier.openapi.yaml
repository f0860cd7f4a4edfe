openapi: 3.0.3
info: {title: Courier, version: 1.0.0}
servers:
  - url: https://courier.example
paths:
  /deliveries:
    post:
      operationId: bookDelivery
      requestBody:
        content:
          application/json:
            schema: {type: object, required: [recipient, proofOfPayment]}
      responses:
        "201": {description: A `tracking` number.}
        "422": {description: The courier does not deliver there.}
