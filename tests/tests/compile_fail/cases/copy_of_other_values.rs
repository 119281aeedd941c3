use cuda_launch::{DeviceBuffer, PinnedBuffer, Stream};

fn copy(stream: &Stream, device: &mut DeviceBuffer<f32>, integers: &PinnedBuffer<u32>) {
    let _ = stream.copy(device, integers);
}

fn main() {}
