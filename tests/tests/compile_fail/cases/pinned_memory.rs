use cuda_launch::{DeviceBuffer, PinnedBuffer, Result, Stream};

fn copy_under_a_reader(stream: &Stream, host: &mut PinnedBuffer<u32>, device: &DeviceBuffer<u32>) -> Result<u32> {
    let values = host.read()?;
    stream.copy(host, device)?;
    Ok(values[0])
}

fn main() {}
