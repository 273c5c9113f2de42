"""`parlai pack_model`: from a training run to an entry of the zoo."""

__all__: list[str] = []
