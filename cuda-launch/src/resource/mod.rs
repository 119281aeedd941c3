//! What a launch is made of: streams, events, modules, functions, memory and arguments.

pub(crate) mod access;
pub(crate) mod argument_list;
pub(crate) mod arguments;
pub(crate) mod buffer;
pub(crate) mod event;
pub(crate) mod facts;
pub(crate) mod function;
pub(crate) mod function_attributes;
mod function_knowledge;
mod host_function;
pub(crate) mod kernel_text;
pub(crate) mod memory;
pub(crate) mod module;
mod ordering;
pub(crate) mod residency_cache;
pub(crate) mod signature;
pub(crate) mod stream;
mod stream_attributes;
mod synchronization;
