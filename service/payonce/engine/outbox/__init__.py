"""Events out: from the feed to merchants' endpoints, apart from any payment's commit."""
