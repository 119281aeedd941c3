//! Giving a graph something to own.

use super::RELEASER;
use crate::Result;
use crate::sys::{self, CUuserObject_flags, CUuserObjectRetain_flags};
use std::ffi::c_void;

/// Moves `value` into `graph`. It is dropped, where CUDA calls are allowed, once the graph, its
/// clones and its instances are all gone and have finished running. On an error it is dropped too.
///
/// Returns where the value lies, which holds until then.
///
/// # Safety
///
/// `graph` is alive, and no other thread changes it during the call.
pub(crate) unsafe fn attach<T: Send + 'static>(
    driver: &sys::Driver,
    graph: sys::CUgraph,
    value: T,
) -> Result<*mut T> {
    unsafe extern "C" fn release<T: Send + 'static>(value: *mut c_void) {
        // SAFETY: the driver calls this once, with the box that `attach` gave it.
        let value = unsafe { Box::from_raw(value.cast::<T>()) };
        RELEASER.run(Box::new(move || drop(value)));
    }

    RELEASER.start()?;
    let value = Box::into_raw(Box::new(value));
    let mut object = std::ptr::null_mut();
    // SAFETY: until the object exists the box is ours, and from then on the object's, whose one
    // reference either moves into the graph or is released.
    unsafe {
        let no_sync = CUuserObject_flags::CU_USER_OBJECT_NO_DESTRUCTOR_SYNC.0;
        if let Err(cause) =
            driver.cuUserObjectCreate(&mut object, value.cast(), Some(release::<T>), 1, no_sync)
        {
            drop(Box::from_raw(value));
            return Err(cause.into());
        }
        if let Err(cause) = driver.cuGraphRetainUserObject(
            graph,
            object,
            1,
            CUuserObjectRetain_flags::CU_GRAPH_USER_OBJECT_MOVE.0,
        ) {
            let _ = driver.cuUserObjectRelease(object, 1);
            return Err(cause.into());
        }
    }
    Ok(value)
}
