//! Keeps text from the input from steering the terminal, and shows progress.

use std::io::Write;
use std::sync::mpsc::{self, RecvTimeoutError, Sender};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

const PROGRESS_INTERVAL: Duration = Duration::from_secs(2);

/// Whether a terminal would act on `character`, or change the direction of the text around it.
pub fn is_control(character: char) -> bool {
    character.is_control() || matches!(character, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

/// `text` on one line, with no control character.
pub fn printable(text: &str) -> String {
    text.replace('\t', " ").replace(is_control, "\u{fffd}")
}

/// Writes a line to stderr. If that fails there is nowhere left to say so.
pub fn tell(label: &str, message: &str) {
    _ = writeln!(std::io::stderr(), "{label}: {}", printable(message));
}

/// Prints the present task to stderr at intervals, so that short runs print nothing.
pub struct Progress(Option<(Sender<String>, JoinHandle<()>)>);

impl Progress {
    pub fn new(is_shown: bool) -> Self {
        Self(is_shown.then(|| {
            let (sender, tasks) = mpsc::channel();
            let printer = thread::spawn(move || {
                let (start, mut task) = (Instant::now(), String::new());
                let mut due = PROGRESS_INTERVAL;
                loop {
                    match tasks.recv_timeout(due.saturating_sub(start.elapsed())) {
                        Ok(next) => task = next,
                        Err(RecvTimeoutError::Timeout) => {}
                        Err(RecvTimeoutError::Disconnected) => return,
                    }
                    if start.elapsed() >= due {
                        tell("progress", &format!("{task} ({} s)", start.elapsed().as_secs()));
                        due = start.elapsed() + PROGRESS_INTERVAL;
                    }
                }
            });
            (sender, printer)
        }))
    }

    pub fn begin(&self, task: String) {
        if let Some((sender, _)) = &self.0 {
            _ = sender.send(task);
        }
    }
}

impl Drop for Progress {
    fn drop(&mut self) {
        if let Some((sender, printer)) = self.0.take() {
            drop(sender);
            _ = printer.join();
        }
    }
}
