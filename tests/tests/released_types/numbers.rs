//! The number types in hand-written signatures and fields. The release's programs mostly pass
//! literals, which fit any of them. spec/released-api.txt has the generated ones.

use cuda_launch::*;
use std::ops::{Range, RangeInclusive};

fn functions() {
    let _: fn(u32, u32, u32) -> Dim3 = Dim3::new;
    let _: fn(Dim3) -> u64 = Dim3::count;
    let _: fn(u32, u32) -> Version = Version::new;
    let _: fn(u32) -> Version = Version::from_cuda_number;

    let _: fn() -> Result<usize> = Device::count;
    let _: fn(usize) -> Result<Device> = Device::get;
    let _: fn(Device) -> Result<u32> = Device::sm_count;
    let _: fn(Device, _) -> Result<i32> = Device::attribute;

    let _: fn(usize) -> Result<Context> = Context::primary;
    let _: fn(&Context) -> RangeInclusive<i32> = Context::priority_range;
    let _: fn(&Context, usize) -> Result<()> = Context::set_persisting_l2_size;
    let _: fn(&Context) -> Result<usize> = Context::get_persisting_l2_size;
    let _: fn(&Context) -> Result<usize> = Context::max_persisting_l2_size;

    let _: fn(_, usize) -> _ = DeviceBuffer::<u8>::zeroed;
    let _: fn(_, Range<usize>) -> _ = DeviceBuffer::<u8>::slice;
    let _: fn(_) -> usize = DeviceBuffer::<u8>::len;
    let _: fn(_) -> usize = DeviceSlice::<u8>::len;
    let _: fn(_) -> usize = <DeviceBuffer<u8> as DeviceMemory>::byte_len;
    let _: fn(_) -> usize = ArgList::len;

    let _: fn(_, u32) -> _ = LaunchConfig::dynamic_shared_memory;
    let _: fn(_) -> u32 = LaunchConfig::get_dynamic_shared_memory;
    let _: fn(_) -> (_, i32) = FunctionAttribute::encode;
    let _: fn(&Function) -> Option<&[usize]> = Function::parameter_sizes;
    let _: fn(_, u32) -> Result<u32> = Function::suggested_block_size;
    let _: fn(_, _, u32) -> _ = Function::persistent_grid_within;
}

fn fields(dim: Dim3, version: Version, info: &AttributeInfo, blocks: Blocks, clusters: Clusters) {
    let _: [u32; 8] =
        [dim.x, dim.y, dim.z, version.major, version.minor, info.id, blocks.0, clusters.0];
    let _: fn(u64) -> DevicePointer = DevicePointer;
}

fn fields_of_a_refusal(refusal: Refusal) {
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
        Refusal::NothingFits { sms } => has_type::<u32>(sms),
        Refusal::ArgumentCount { given, expected } => has_type::<[usize; 2]>([given, expected]),
        Refusal::ArgumentSize { index, given, expected } => {
            has_type::<[usize; 3]>([index, given, expected])
        }
        _ => {}
    }
}

fn has_type<T>(_: T) {}
