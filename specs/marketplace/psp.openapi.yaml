openapi: 3.1.0
info: {title: A payment provider, version: "1"}
paths:
  /payments:
    post:
      operationId: createPayment
      parameters: [$ref: "#/components/parameters/IdempotencyKey"]
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              required: [amount, card]
              properties:
                amount: {type: integer, minimum: 1, description: In cents.}
                card: {type: string}
                receipt_email: {type: string}
      responses:
        "201":
          description: The payment has begun. Webhooks say what becomes of it.
          content:
            application/json:
              schema: {$ref: "#/components/schemas/Payment"}
        "402": {description: The card is declined.}
  /payments/{payment}/refunds:
    post:
      operationId: createRefund
      parameters:
        - {name: payment, in: path, required: true, schema: {type: string}}
        - $ref: "#/components/parameters/IdempotencyKey"
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              required: [amount]
              properties:
                amount: {type: integer, minimum: 1}
      responses:
        "201": {description: The money is on its way back.}
webhooks:
  payment.authorized: {$ref: "#/components/pathItems/Event"}
  payment.captured: {$ref: "#/components/pathItems/Event"}
  payment.failed: {$ref: "#/components/pathItems/Event"}
  payment.settled: {$ref: "#/components/pathItems/Event"}
components:
  parameters:
    IdempotencyKey: {name: Idempotency-Key, in: header, schema: {type: string}}
  pathItems:
    Event:
      post:
        description: Signed as Standard Webhooks says. It may come more than once, and in any order.
        parameters:
          - {name: webhook-id, in: header, required: true, schema: {type: string}}
        requestBody:
          content:
            application/json:
              schema:
                type: object
                required: [type, data]
                properties:
                  type: {type: string}
                  data: {$ref: "#/components/schemas/Payment"}
        responses:
          "200": {description: It need not be sent again.}
  schemas:
    Payment:
      type: object
      required: [id, amount]
      properties:
        id: {type: string}
        amount: {type: integer, minimum: 1}
        last4: {type: string}
        receipt_email: {type: string}
