"""From a workflow's steps, criteria and runtime expressions to a control-flow graph."""
