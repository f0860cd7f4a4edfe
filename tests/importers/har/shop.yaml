openapi: 3.1.0
info: {title: A shop, version: "1"}
servers: [{url: "https://api.example/v1"}]
security: [{bearer: []}]
paths:
  /token:
    post:
      operationId: token
      security: []
      requestBody:
        content:
          application/x-www-form-urlencoded:
            schema: {type: object, required: [user, pin], properties: {user: {type: string}, pin: {type: integer}}}
      responses:
        "200":
          description: A token.
          content:
            application/json:
              schema: {type: object, required: [token], properties: {token: {type: string}}}
  /items/{sku}:
    get:
      operationId: getItem
      parameters:
        - {name: sku, in: path, required: true, schema: {type: string}}
        - {name: sizes, in: query, schema: {type: array, items: {type: integer}}}
      responses:
        "200":
          description: An item.
          content:
            application/json:
              schema: {type: object, required: [price], properties: {price: {type: number}}}
  /items/all:
    get:
      operationId: listItems
      responses: {"200": {description: All items.}}
  /orders:
    post:
      operationId: order
      parameters:
        - {name: Idempotency-Key, in: header, schema: {type: string}}
      requestBody:
        content:
          application/json:
            schema:
              type: object
              required: [total, card]
              properties:
                total: {type: number}
                card: {type: string}
                note: {type: string}
                lines: {type: array, items: {type: object, required: [sku], properties: {sku: {type: string}}}}
      responses: {"201": {description: Ordered.}}
webhooks:
  shipped:
    post:
      requestBody:
        content:
          application/json:
            schema: {type: object, required: [parcel], properties: {parcel: {type: string}}}
components:
  securitySchemes:
    bearer: {type: http, scheme: bearer}
