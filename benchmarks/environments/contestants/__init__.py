"""One module for each contestant, run in a fresh process by the protocol of the speed benchmark."""
