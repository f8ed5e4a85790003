raise ModuleNotFoundError("hidden from the server, which must run without it")
