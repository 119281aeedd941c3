use cuda_launch::{DeviceBuffer, LaunchConfig, Stream, TypedFunction};

type Copy = TypedFunction<(*const f32, *mut f32)>;

unsafe fn wider(copy: &Copy, stream: &Stream, from: &DeviceBuffer<f64>, to: &mut DeviceBuffer<f32>) {
    let _ = unsafe { copy.launch(stream, &LaunchConfig::new(1, 1), (from, to)) };
}

unsafe fn shared_output(copy: &Copy, stream: &Stream, data: &DeviceBuffer<f32>) {
    let _ = unsafe { copy.launch(stream, &LaunchConfig::new(1, 1), (data, data)) };
}

unsafe fn shared_part(copy: &Copy, stream: &Stream, data: &DeviceBuffer<f32>) {
    let mut part = data.slice(..1).unwrap();
    let _ = unsafe { copy.launch(stream, &LaunchConfig::new(1, 1), (data, &mut part)) };
}

fn main() {}
