openapi: 3.1.0
info: {title: A payment provider, version: "1"}
security: [{apiKey: []}]
paths:
  /charges:
    post:
      operationId: createCharge
      parameters:
        - {name: Idempotency-Key, in: header, schema: {type: string}}
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              required: [amount, card]
              properties:
                amount: {type: integer, minimum: 1}
                card: {type: string}
                receipt_email: {type: string}
      responses:
        "201":
          description: Charged, or declined.
          content:
            application/json:
              schema: {$ref: "#/components/schemas/Charge"}
webhooks:
  charge.disputed:
    post:
      parameters:
        - {name: webhook-id, in: header, required: true, schema: {type: string}}
      requestBody:
        content:
          application/json:
            schema: {$ref: "#/components/schemas/Charge"}
components:
  securitySchemes:
    apiKey: {type: apiKey, in: header, name: X-Api-Key}
  schemas:
    Charge:
      type: object
      required: [id, state]
      properties:
        id: {type: string}
        state: {enum: [paid, declined]}
        receipt_email: {type: string}
