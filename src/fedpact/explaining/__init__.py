"""Why a model answers as it does, and how well. It sees only rows that its caller holds, so it costs no ε."""
