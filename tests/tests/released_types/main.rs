//! What released programs rely on in the types that the manual shows, and what compiling its code
//! blocks (`cargo xtask released-api`) does not check. The compiler makes every assertion, so nothing runs.

#![expect(dead_code, reason = "the functions only have to compile")]

use cuda_launch::*;
use std::ops::{Range, RangeInclusive};

/// The manual's table of what threads may share.
fn threads() {
    fn can_be_shared<T: Send + Sync>() {}
    fn can_be_moved<T: Send>() {}

    can_be_shared::<(Context, Partition, Module, Function, Stream, Event, TimingEvent)>();
    can_be_shared::<(DeviceBuffer<f32>, PinnedBuffer<f32>, TensorMap, Graph, StreamPool)>();
    can_be_shared::<(Scheduler, LaunchConfig, TypedFunction<(*mut f32, u32)>, PtxModule)>();
    can_be_shared::<(Overlap, PtxSources, TuningPlan, Timeline)>();
    can_be_moved::<(GraphExec, GraphCache<usize>, StepLoop, Submission)>();
}

/// Compiles if each type is covariant in its lifetime. For example, a `LaunchConfig<'static>` must
/// accept an event that lives for less time.
macro_rules! assert_covariant {
    ($($name:ident),*) => {$(
        const _: for<'a> fn($name<'static>, &'a ()) -> $name<'a> = |value, _| value;
    )*};
}

assert_covariant!(
    ArgList,
    Attribute,
    BorrowedContext,
    BorrowedEvent,
    BorrowedStream,
    KernelNode,
    LaunchCompletionEvent,
    LaunchConfig,
    Pipeline,
    ProgrammaticEvent
);

/// The manual passes literals to these functions, and a literal fits any integer type.
/// spec/released-api.txt has the types of the generated functions.
fn integer_types_of_functions() {
    let _: fn(u32, u32, u32) -> Dim3 = Dim3::new;
    let _: fn(usize) -> Result<Context> = Context::primary;
    let _: fn(&Context) -> RangeInclusive<i32> = Context::priority_range;
    let _: fn(&Context, usize) -> Result<()> = Context::set_persisting_l2_size;
    let _: fn(_, usize) -> _ = DeviceBuffer::<u8>::zeroed;
    let _: fn(_, Range<usize>) -> _ = DeviceBuffer::<u8>::slice;
    let _: fn(_) -> usize = DeviceBuffer::<u8>::len;
    let _: fn(_, u32) -> _ = LaunchConfig::dynamic_shared_memory;
    let _: fn(_, u32) -> Result<u32> = Function::suggested_block_size;
    let _: fn(_, _, u32) -> _ = Function::persistent_grid_within;
}

fn integer_types_of_fields(dim: Dim3, info: &AttributeInfo, blocks: Blocks, clusters: Clusters) {
    let _: [u32; 6] = [dim.x, dim.y, dim.z, info.id, blocks.0, clusters.0];
    let _: fn(u64) -> DevicePointer = DevicePointer;
}

fn number_types_of_refusals(refusal: Refusal) {
    fn has_type<T>(_: T) {}

    match refusal {
        Refusal::OutOfRange { value, min, max, .. } => has_type::<[i128; 3]>([value, min, max]),
        Refusal::FloatOutOfRange { value, min, max, .. } => has_type::<[f64; 3]>([value, min, max]),
        Refusal::BlockTooLarge { threads, limit } => has_type::<(u64, u32)>((threads, limit)),
        Refusal::SharedMemoryTooLarge { dynamic_bytes, static_bytes, limit } => {
            has_type::<[u32; 3]>([dynamic_bytes, static_bytes, limit])
        }
        Refusal::ClusterTooLarge { blocks, limit, .. } => has_type::<(u64, u32)>((blocks, limit)),
        Refusal::NotResident { blocks, limit, cluster } => {
            has_type::<(u64, u32, Option<u32>)>((blocks, limit, cluster))
        }
        Refusal::ArgumentCount { given, expected } => has_type::<[usize; 2]>([given, expected]),
        Refusal::ArgumentSize { index, given, expected } => {
            has_type::<[usize; 3]>([index, given, expected])
        }
        _ => {}
    }
}
