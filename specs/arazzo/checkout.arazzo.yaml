arazzo: 1.0.1
info:
  title: Buy one item and have it delivered
  version: 1.0.0
sourceDescriptions:
  - {name: shop, url: shop.openapi.yaml, type: openapi}
  - {name: payments, url: payments.openapi.yaml, type: openapi}
  - {name: courier, url: courier.openapi.yaml, type: openapi}
workflows:
  - workflowId: checkout
    inputs:
      type: object
      required: [item, card, customer]
      properties:
        item: {type: string}
        card: {type: string, pattern: "^[0-9]{13,19}$"}
        customer:
          type: object
          required: [email, address]
          properties:
            email: {type: string}
            address: {type: string}
        budget: {type: integer, default: 5000, description: In cents.}
    steps:
      - stepId: order
        operationId: $sourceDescriptions.shop.createOrder
        requestBody:
          payload:
            item: $inputs.item
            email: $inputs.customer#/email
        successCriteria:
          - condition: $statusCode == 201
          - condition: $response.body#/total <= $inputs.budget
        outputs:
          id: $response.body#/id
          total: $response.body#/total

      - stepId: pay
        operationId: $sourceDescriptions.payments.createCharge
        requestBody:
          payload:
            card: $inputs.card
            amount: $steps.order.outputs.total
        successCriteria:
          - condition: $statusCode == 201
        onFailure:
          - name: busy
            type: retry
            retryLimit: 2
            criteria:
              - condition: $statusCode == 503
        outputs:
          receipt: $response.body#/receipt

      - stepId: ship
        operationId: $sourceDescriptions.courier.bookDelivery
        requestBody:
          payload:
            recipient: $inputs.customer
            proofOfPayment: $steps.pay.outputs.receipt
        successCriteria:
          - condition: $statusCode == 201
        onSuccess:
          - {name: booked, type: end}
        onFailure:
          - {name: undo, type: goto, stepId: refund}
        outputs:
          tracking: $response.body#/tracking

      - stepId: refund
        operationId: $sourceDescriptions.payments.refundCharge
        parameters:
          - {name: receipt, in: path, value: $steps.pay.outputs.receipt}
        successCriteria:
          - condition: $statusCode == 200
    outputs:
      order: $steps.order.outputs.id
      tracking: $steps.ship.outputs.tracking
