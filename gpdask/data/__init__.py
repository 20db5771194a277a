"""Genotypes, phenotype records, folds and simulation."""
