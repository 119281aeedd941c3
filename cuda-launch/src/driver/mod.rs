//! Every call of the CUDA driver, behind functions that take typed handles.
//!
//! The driver does not synchronize some calls. Those take a [`Claimed`](handle::Claimed) handle,
//! which the layers above can get only from the lock or claim that protects the object.

pub(crate) mod attribute;
pub(crate) mod callback;
pub(crate) mod capture;
pub(crate) mod context;
pub(crate) mod device;
pub(crate) mod entry;
pub(crate) mod function;
pub(crate) mod graph;
pub(crate) mod green;
pub(crate) mod handle;
pub(crate) mod lock;
pub(crate) mod memory;
pub(crate) mod module;
pub(crate) mod node;
mod node_by_kind;
pub(crate) mod node_work;
pub(crate) mod pinned;
pub(crate) mod relay;
pub(crate) mod stream;
pub(crate) mod tensor_map;
mod transfer;
pub(crate) mod user_object;
pub(crate) mod worker;
