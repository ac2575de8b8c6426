//! Months of simulated traffic through the models.

mod healthy;
mod measures;
mod simulation;
mod surprises;
