"""The registry of smart meter gateways (SMGW), and the checks on them."""
