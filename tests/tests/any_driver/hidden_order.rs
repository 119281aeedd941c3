//! By default `overlap` keeps an order that the buffers of the arguments do not show.

use super::faster_graphs::links;
use cuda_launch::*;
use cuda_launch_tests::kernels;

driver_tests!(
    a_writer_that_leaves_its_buffer_stays_before_the_reader,
    a_flag_stays_behind_its_data
);

const WORDS: usize = 128;

fn a_writer_that_leaves_its_buffer_stays_before_the_reader(context: &Context) -> Result<()> {
    let (stream, config) = (context.stream()?, LaunchConfig::new(1, WORDS as u32));
    // Allocations of this size lie back to back.
    let [other, data, out] = [(); 3].map(|()| DeviceBuffer::<u32>::zeroed(context, WORDS).unwrap());
    let (start, distance) =
        (data.address().0, (data.address().0 as i64 - other.address().0 as i64) / 4);
    let (end, before) = (DevicePointer(start + 4 * WORDS as u64), DevicePointer(start - 4));
    let (distances, pointers) = (
        DeviceBuffer::from_slice(context, &[distance])?,
        DeviceBuffer::from_slice(context, &[start])?,
    );
    let kernel = |name| kernels::load(context, name);
    // SAFETY: these are the kernels' parameters, and each writes the words of `data`.
    let writers: [&dyn Fn() -> Result<Launched>; 6] = unsafe {
        [
            &|| kernel("below").launch(&stream, &config, (end,)),
            &|| kernel("below_with_begin").launch(&stream, &config, (&data, end)),
            &|| kernel("above").launch(&stream, &config, (before,)),
            &|| kernel("by_distance").launch(&stream, &config, (&other, distance)),
            &|| kernel("by_listed_distance").launch(&stream, &config, (&other, &distances)),
            &|| kernel("by_listed_pointer").launch(&stream, &config, (&pointers,)),
        ]
    };
    let graph_of = |writer: &dyn Fn() -> Result<Launched>| {
        stream.capture(|_| {
            writer()
                // SAFETY: both buffers have a word for each thread.
                .and_then(|_| unsafe {
                    kernel("read_into").launch(&stream, &config, (&out, &data))
                })
                .map(drop)
        })
    };
    for writer in writers {
        let (fast, report) = graph_of(writer)?.overlap()?;
        assert_eq!(links(&fast)?, [(0, 1, true)].into(), "{report}");
    }
    // SAFETY: it writes the words of `other`.
    let elsewhere =
        graph_of(&|| unsafe { kernel("by_distance").launch(&stream, &config, (&other, 0i64)) })?;
    let mut instance = elsewhere.overlap()?.0.instantiate()?;
    assert_eq!(links(&elsewhere.overlap()?.0)?, [].into());
    // The edge comes back with the offset.
    let handle = instance.as_raw();
    instance.update(&graph_of(writers[3])?)?;
    assert_ne!(instance.as_raw(), handle);
    Ok(())
}

fn a_flag_stays_behind_its_data(context: &Context) -> Result<()> {
    let (stream, config) = (context.stream()?, LaunchConfig::new(1, 1));
    let [data, mut flag] = [(); 2].map(|()| DeviceBuffer::<u32>::zeroed(context, 2).unwrap());
    let host_flag = PinnedBuffer::<u32>::zeroed(context, 1)?;
    let on_the_host = DevicePointer(host_flag.read()?.as_ptr().addr() as u64);
    let edges = |raise: &mut dyn FnMut() -> Result<Launched>| {
        // SAFETY: the kernel writes the second word.
        let write =
            || unsafe { kernels::load(context, "above").launch(&stream, &config, (&data,)) };
        Ok::<_, Error>(
            links(&stream.capture(|_| write().and_then(|_| raise()).map(drop))?.overlap()?.0)?
                .len(),
        )
    };
    // SAFETY: each kernel writes one word.
    let raise = |name, flag: DevicePointer| unsafe {
        kernels::load(context, name).launch(&stream, &config, (flag,))
    };
    assert_eq!(edges(&mut || raise("raise_by_atomic", flag.address()))?, 1);
    assert_eq!(edges(&mut || raise("raise_by_store", on_the_host))?, 1);
    assert_eq!(edges(&mut || stream.fill(&mut flag, 1))?, 1);
    assert_eq!(edges(&mut || raise("raise_by_store", flag.address()))?, 0);
    Ok(())
}
