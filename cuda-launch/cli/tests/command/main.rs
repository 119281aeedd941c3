//! Runs the command `cuda-launch` on the files in `tests/kernels`.

mod input;
mod options;
mod output;
mod run;
mod verdicts;
