//! Proves which bytes a launch may touch.
//!
//! A kernel is first turned into [`code`]: integer operations, accesses and jumps, with calls inlined and
//! everything removed that no address or branch depends on.
//!
//! For a launch, [`walk`] runs that code once for all threads. A register holds a [`linear`] sum of symbols,
//! which equals its bits modulo 2 to the power of its width. A symbol is an integer with a range: a thread's
//! index, a pointer, a loaded value, a quotient, or a loop's count of iterations. Each branch adds
//! inequalities to the path's [`facts`]. An address must be one pointer plus a sum that those facts bound.
//! A loop is covered by [`induction`] over its count of iterations.
//!
//! [`first_thread`] runs the same code for one thread, to estimate how long a launch takes.

// These modules run once for each kernel.
mod code;
mod decoding;
mod inlining;
mod operands;
mod slicing;

// These modules run for each launch.
mod arithmetic;
mod bits;
mod condition;
mod evaluation;
mod facts;
mod induction;
mod linear;
mod state;
mod symbols;
mod walk;

pub(crate) mod first_thread;
pub(crate) mod reach;
