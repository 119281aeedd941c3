//! Seeded choices, the same on every machine and with every version of every dependency.

/// SplitMix64.
pub struct Random(u64);

impl Random {
    /// Seeded by `PROPERTY_SEED`, to try other cases than the usual ones.
    pub fn seeded() -> Self {
        let seed = std::env::var("PROPERTY_SEED").map_or(1, |seed| seed.parse().unwrap());
        eprintln!("PROPERTY_SEED={seed}");
        Self(seed)
    }

    pub fn below(&mut self, end: usize) -> usize {
        self.0 = self.0.wrapping_add(0x9e37_79b9_7f4a_7c15);
        let mixed = (self.0 ^ (self.0 >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
        let mixed = (mixed ^ (mixed >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
        (mixed ^ (mixed >> 31)) as usize % end
    }

    pub fn one_in(&mut self, times: usize) -> bool {
        self.below(times) == 0
    }

    pub fn pick<T: Copy>(&mut self, choices: &[T]) -> T {
        choices[self.below(choices.len())]
    }

    /// One of the space-separated `words`.
    pub fn word<'a>(&mut self, words: &'a str) -> &'a str {
        self.pick(&Vec::from_iter(words.split_whitespace()))
    }
}
