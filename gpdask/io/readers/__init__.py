"""One reader for each genotype format. Each gives a `GenotypeSource`, whose blocks are lazy."""
