use cuda_launch::{AsStream, Context};

fn main() {
    let stream = Context::primary(0).unwrap().stream().unwrap();
    let borrowed = stream.as_stream();
    drop(stream);
    borrowed.synchronize().unwrap();
}
