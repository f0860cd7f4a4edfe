openapi: 3.1.0
info: {title: A seller, version: "1"}
paths:
  /shipments:
    post:
      operationId: createShipment
      parameters:
        - {name: Idempotency-Key, in: header, schema: {type: string}}
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              required: [address, payment]
              properties:
                address: {type: string}
                payment: {description: Anything that shows that the order is paid.}
      responses:
        "201": {description: The parcel will be sent.}
