"""How well AlphaZero learns tic-tac-toe and Connect Four, and how fast it plays."""
