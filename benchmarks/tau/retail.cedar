// The rules of retail.dylog that need no list and no sum. Cedar keeps no state, so the caller supplies it.
permit (principal, action, resource);

forbid (principal, action, resource is User) unless { context has customer };
forbid (principal, action, resource is Order) unless { context has customer };

forbid (principal, action, resource) when { context has customer && resource has owner && resource.owner != context.customer };

forbid (principal, action, resource is Order) when { action != Action::"get_order_details" }
unless { context.inspected.contains(resource) };

forbid (principal, action in [
    Action::"cancel_pending_order", Action::"modify_pending_order_address",
    Action::"modify_pending_order_payment", Action::"modify_pending_order_items"
], resource) unless { resource has status && resource.status == "pending" };

forbid (principal, action in [Action::"return_delivered_order_items", Action::"exchange_delivered_order_items"], resource)
unless { resource has status && resource.status == "delivered" };

forbid (principal, action == Action::"cancel_pending_order", resource)
unless { ["no longer needed", "ordered by mistake"].contains(context.call.reason) };

forbid (principal, action, resource) when { context.call has payment_method_id }
unless { resource has methods && resource.methods.contains(context.call.payment_method_id) };

forbid (principal, action == Action::"return_delivered_order_items", resource)
unless {
    resource has paid_by &&
    (resource.paid_by == context.call.payment_method_id || resource.gift_cards.contains(context.call.payment_method_id))
};

forbid (principal, action == Action::"modify_pending_order_payment", resource)
when { resource has paid_by && resource.paid_by == context.call.payment_method_id };
