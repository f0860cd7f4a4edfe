"""What the importers share: YAML and JSON with places, references, OpenAPI's operations, and JSON Schema."""
