"""Numbers from curves. Nothing here words or draws them."""
