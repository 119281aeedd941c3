//! Seeded choices for the property tests.

use fastrand::Rng;

/// Seeded by `PROPERTY_SEED`, to try other cases than the usual ones.
pub fn seeded() -> Rng {
    let seed = std::env::var("PROPERTY_SEED").map_or(1, |seed| seed.parse().unwrap());
    eprintln!("PROPERTY_SEED={seed}");
    Rng::with_seed(seed)
}

pub trait Choices {
    fn one_in(&mut self, times: usize) -> bool;
    fn pick<T: Copy>(&mut self, choices: &[T]) -> T;

    /// One of the space-separated `words`.
    fn word<'a>(&mut self, words: &'a str) -> &'a str {
        self.pick(&Vec::from_iter(words.split_whitespace()))
    }
}

impl Choices for Rng {
    fn one_in(&mut self, times: usize) -> bool {
        self.usize(..times) == 0
    }

    fn pick<T: Copy>(&mut self, choices: &[T]) -> T {
        *self.choice(choices).unwrap()
    }
}
