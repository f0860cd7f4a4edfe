openapi: 3.1.0
info: {title: Payments, version: 1.0.0}
servers:
  - url: https://payments.example
security:
  - apiKey: []
paths:
  /charges:
    post:
      operationId: createCharge
      parameters:
        - {name: Idempotency-Key, in: header, schema: {type: string}}
      requestBody:
        content:
          application/x-www-form-urlencoded:
            schema: {type: object, required: [card, amount]}
      responses:
        "201":
          description: The card was charged.
          content:
            application/json:
              schema: {type: object, properties: {receipt: {type: string}}}
        "503": {description: Nothing was charged. `Retry-After` says when to try again.}
  /charges/{receipt}/refund:
    post:
      operationId: refundCharge
      parameters:
        - {name: receipt, in: path, required: true, schema: {type: string}}
      responses:
        "200": {description: The money is on its way back.}
components:
  securitySchemes:
    apiKey: {type: apiKey, in: header, name: X-Api-Key}
