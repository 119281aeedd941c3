//! Which of this crate's streams a stream has been ordered after, as a pipeline's hand-overs, forks and joins do.

use crate::driver::lock::Lock;
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};

/// Older hand-overs are forgotten, which only makes an order unknown.
const MOST_REMEMBERED: usize = 16;

/// A point on a clock that all streams share.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Moment(u64);

impl Moment {
    pub(crate) fn now() -> Self {
        static CLOCK: AtomicU64 = AtomicU64::new(0);
        Self(CLOCK.fetch_add(1, SeqCst))
    }
}

/// For one stream, the others whose work it follows. Each is known by the address of its own `Handovers`.
#[derive(Default)]
pub(crate) struct Handovers(Lock<Vec<(usize, Moment)>>);

/// The work that an event follows: each stream, and the moment up to which.
pub(crate) struct Followed(Vec<(usize, Moment)>);

impl Handovers {
    fn key(&self) -> usize {
        std::ptr::from_ref(self).addr()
    }

    /// What an event follows if it is recorded on this stream after this call.
    pub(crate) fn before_a_record(&self) -> Followed {
        Followed([&self.0.lock()[..], &[(self.key(), Moment::now())]].concat())
    }

    /// Notes that this stream has been made to wait for such an event.
    pub(crate) fn note_wait(&self, Followed(followed): &Followed) {
        let mut all = self.0.lock();
        for &(stream, moment) in followed {
            match all.iter_mut().find(|(known, _)| *known == stream) {
                Some((_, known)) => *known = moment.max(*known),
                None => all.push((stream, moment)),
            }
        }
        if all.len() > MOST_REMEMBERED {
            all.sort_by_key(|(_, moment)| std::cmp::Reverse(*moment));
            all.truncate(MOST_REMEMBERED);
        }
    }

    /// Whether this stream's later work follows all that `other` was given before `moment`.
    pub(crate) fn follows(&self, other: &Self, moment: Moment) -> bool {
        self.0.lock().iter().any(|(stream, known)| *stream == other.key() && *known > moment)
    }
}
