//! What every entry point does around its own work.

use crate::state::{Outcome, STALE, State, state};
use cuda_launch_sys::CUresult;
use std::cell::{Cell, RefCell};
use std::sync::Mutex;

thread_local! {
    pub static CALLS: RefCell<Vec<&'static str>> = const { RefCell::new(Vec::new()) };
    /// The function to fail, or any; how many calls to let pass first; and the result.
    pub static FAILURE: Cell<Option<(Option<&'static str>, usize, CUresult)>> = const { Cell::new(None) };
    static IS_INSIDE: Cell<bool> = const { Cell::new(false) };
    static IS_CALLBACK_THREAD: Cell<bool> = const { Cell::new(false) };
}

/// Whether this thread is in the stand-in, whose allocations are not its caller's.
pub fn is_inside_a_call() -> bool {
    IS_INSIDE.get()
}

pub fn call(name: &'static str, work: impl FnOnce(&mut State) -> Outcome) -> CUresult {
    IS_INSIDE.set(true);
    let hook = state().hook.take_if(|(function, _)| *function == name);
    if let Some((_, hook)) = hook {
        hook();
    }
    let outcome = attempt(&mut state(), name, work);
    if !IS_CALLBACK_THREAD.get() {
        run_due_callbacks();
    }
    IS_INSIDE.set(false);
    outcome.err().unwrap_or(CUresult::CUDA_SUCCESS)
}

fn attempt(
    state: &mut State,
    name: &'static str,
    work: impl FnOnce(&mut State) -> Outcome,
) -> Outcome {
    // The list is gone if a thread-local's destructor makes the call.
    let _ = CALLS.try_with(|calls| calls.borrow_mut().push(name));
    if IS_CALLBACK_THREAD.get() {
        state.violations.push(format!("{name} was called from a callback"));
        return Err(CUresult::CUDA_ERROR_NOT_PERMITTED);
    }
    if let Some((function, passes, code)) = FAILURE.get()
        && function.map_or(!name.contains("Destroy"), |function| function == name)
    {
        FAILURE.set(passes.checked_sub(1).map(|passes| (function, passes, code)));
        if passes == 0 {
            return Err(code);
        }
    }
    work(state).map_err(|code| {
        if code != STALE {
            return code;
        }
        state.violations.push(format!("{name} got a stale handle"));
        CUresult::CUDA_ERROR_INVALID_HANDLE
    })
}

/// Like the real driver's, callbacks run in order on a thread that may not call CUDA.
pub fn run_due_callbacks() {
    static IN_ORDER: Mutex<()> = Mutex::new(());
    if state().due.is_empty() {
        return;
    }
    let _turn = IN_ORDER.lock();
    let (due, status) = match &mut *state() {
        State { is_paused: true, .. } => return,
        State { due, fault, .. } => (std::mem::take(due), fault.unwrap_or(CUresult::CUDA_SUCCESS)),
    };
    let thread = std::thread::spawn(move || {
        IS_CALLBACK_THREAD.set(true);
        due.into_iter().for_each(|callback| callback(status));
    });
    thread.join().expect("a callback unwound into the driver");
}

/// Defines exported driver functions, whose bodies see the state, and a table of them.
macro_rules! entry_points {
    ($state:ident; $(fn $name:ident($($parameter:ident: $ty:ty),*) $body:block)*) => {
        $(
            #[unsafe(no_mangle)]
            #[allow(unused_unsafe, unused_variables)]
            unsafe extern "C" fn $name($($parameter: $ty),*) -> CUresult {
                $crate::entry::call(stringify!($name), |$state| {
                    // SAFETY: the caller keeps the driver's contract for this function.
                    unsafe { $body };
                    Ok(())
                })
            }

            // The signature is the header's.
            const _: fn(&mut Functions) = |functions| functions.$name = Some($name);
        )*

        pub fn address_of(symbol: &[u8]) -> Option<*const std::ffi::c_void> {
            let table = [$((stringify!($name), $name as *const std::ffi::c_void)),*];
            table.into_iter().find(|(name, _)| name.as_bytes() == symbol).map(|(_, address)| address)
        }
    };
}
pub(crate) use entry_points;
