//! Runs the command `cuda-launch` on the files in `tests/kernels`.

mod assembling;
mod input;
mod options;
mod output;
mod overlap;
mod run;
mod verdicts;
