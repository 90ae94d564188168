"""What a decomposition, a call, a method and a status are."""
