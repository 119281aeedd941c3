//! Everything that the stand-in remembers. Handles are numbers, and are never reused.

use crate::ptx::Kernel;
use cuda_launch_sys::*;
use std::collections::BTreeMap;
use std::ffi::c_void;
use std::sync::{LazyLock, Mutex, MutexGuard, PoisonError};

pub type Outcome<T = ()> = Result<T, CUresult>;

/// Attribute values by id.
pub type Attributes = BTreeMap<u32, [u8; size_of::<CUlaunchAttributeValue>()]>;

/// What the stand-in poses as.
#[derive(Clone, Copy, Debug)]
pub struct Machine {
    /// The driver's CUDA version.
    pub version: Version,
    /// How many GPUs there are.
    pub devices: i32,
    /// Their compute capability.
    pub compute_capability: Version,
    /// How many SMs each has.
    pub sms: u32,
}

impl Default for Machine {
    fn default() -> Self {
        // Not the SM count of any real Hopper, so that a constant for one shows.
        Self {
            version: Version::from_cuda_number(CUDA_VERSION),
            devices: 1,
            compute_capability: Version::new(9, 0),
            sms: 46,
        }
    }
}

/// A kernel launch as the driver received it.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Launch {
    /// The function's handle.
    pub function: usize,
    /// The stream's handle.
    pub stream: usize,
    /// The grid.
    pub grid: [u32; 3],
    /// The block.
    pub block: [u32; 3],
    /// The bytes of dynamic shared memory.
    pub shared_memory: u32,
    /// Each attribute's bytes, by id.
    pub attributes: Attributes,
    /// Each argument's bytes.
    pub arguments: Vec<Vec<u8>>,
}

pub struct Function {
    pub module: usize,
    pub context: usize,
    pub kernel: Kernel,
    pub attributes: BTreeMap<u32, i32>,
}

/// The nodes that the next captured work depends on, each with the kind of its edge.
pub type Frontier = Vec<(usize, CUgraphEdgeData)>;

#[derive(Default)]
pub struct Stream {
    pub context: usize,
    pub flags: u32,
    pub attributes: Attributes,
    /// The graph that it is being captured into.
    pub capture: Option<usize>,
    pub frontier: Frontier,
    /// The frontier's nodes and edges, as the arrays that a query lends out.
    pub lent: (Vec<usize>, Vec<CUgraphEdgeData>),
}

pub struct Event {
    pub context: usize,
    pub flags: u32,
    pub captured: Option<(usize, Frontier)>,
}

#[derive(Clone)]
pub enum Work {
    Kernel(Launch),
    Host(unsafe extern "C" fn(*mut c_void), usize),
}

#[derive(Clone, Default)]
pub struct Graph {
    pub nodes: BTreeMap<usize, Work>,
    pub edges: Vec<(usize, usize, CUgraphEdgeData)>,
    pub objects: Vec<usize>,
    /// For a clone, the node that each of the original's became.
    pub twins: BTreeMap<usize, usize>,
    pub is_invalidated: bool,
    /// For an instance, the flags that it was made with.
    pub flags: u64,
}

pub struct UserObject {
    pub references: u32,
    pub destroy: unsafe extern "C" fn(*mut c_void),
    pub data: usize,
}

pub type Hook = Box<dyn FnOnce() + Send>;
pub type Callback = Box<dyn FnOnce(CUresult) + Send>;

#[derive(Default)]
pub struct State {
    pub machine: Machine,
    pub lacking: Vec<&'static str>,
    pub launches: Vec<Launch>,
    pub violations: Vec<String>,
    pub hook: Option<(&'static str, Hook)>,
    pub fault: Option<CUresult>,
    pub is_paused: bool,
    pub due: Vec<Callback>,
    pub last_handle: usize,
    /// Each context's device and its count of references.
    pub contexts: BTreeMap<usize, (i32, usize)>,
    /// What `cuCtxGetId` says of each context.
    pub context_ids: BTreeMap<usize, u64>,
    /// The library's helper modules, which go with their context.
    pub helpers: Vec<usize>,
    pub limits: BTreeMap<u32, usize>,
    pub modules: BTreeMap<usize, usize>,
    pub functions: BTreeMap<usize, Function>,
    pub streams: BTreeMap<usize, Stream>,
    pub events: BTreeMap<usize, Event>,
    pub memory: BTreeMap<u64, Vec<u8>>,
    /// Graphs and their instances.
    pub graphs: BTreeMap<usize, Graph>,
    pub objects: BTreeMap<usize, UserObject>,
    /// What a query for a node's arguments lent out.
    pub lent_arguments: Vec<usize>,
}

pub fn state() -> MutexGuard<'static, State> {
    static STATE: LazyLock<Mutex<State>> = LazyLock::new(Mutex::default);
    STATE.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Stands for a handle that the stand-in does not know, which [`State::violations`] then lists.
pub const STALE: CUresult = CUresult(0xdead);

pub fn find<T, H>(table: &mut BTreeMap<usize, T>, handle: *mut H) -> Outcome<&mut T> {
    table.get_mut(&handle.addr()).ok_or(STALE)
}

pub fn require(holds: bool, otherwise: CUresult) -> Outcome {
    if holds { Ok(()) } else { Err(otherwise) }
}

pub fn handle<H>(number: usize) -> *mut H {
    std::ptr::without_provenance_mut(number)
}

impl State {
    pub fn new_handle(&mut self) -> usize {
        self.last_handle += 0x10;
        0x10_0000 + self.last_handle
    }

    pub fn live_objects(&self) -> usize {
        // Default streams are kept under their context's handle plus their own.
        let streams = self.streams.keys().filter(|handle| *handle % 0x10 == 0).count();
        let contexts: usize = self.contexts.values().map(|(_, references)| references).sum();
        contexts
            + streams
            + self.modules.keys().filter(|module| !self.helpers.contains(module)).count()
            + self.events.len()
            + self.memory.len()
            + self.graphs.len()
            + self.objects.len()
    }

    pub fn require_no_fault(&self) -> Outcome {
        self.fault.map_or(Ok(()), Err)
    }

    pub fn destroy_context(&mut self, context: usize) {
        self.contexts.remove(&context);
        self.context_ids.remove(&context);
        self.modules.retain(|module, owner| *owner != context || !self.helpers.contains(module));
        self.functions.retain(|_, function| self.modules.contains_key(&function.module));
    }

    pub fn stream(&mut self, raw: CUstream) -> Outcome<&mut Stream> {
        if raw > CU_STREAM_PER_THREAD {
            return find(&mut self.streams, raw);
        }
        let context = crate::calls::current_context()?;
        Ok(self
            .streams
            .entry(context + raw.addr().max(1))
            .or_insert(Stream { context, ..Stream::default() }))
    }

    /// A call that cannot be captured loses the capture.
    pub fn forbid_capture(&mut self, raw: CUstream) -> Outcome {
        let Some(graph) = self.stream(raw)?.capture else { return Ok(()) };
        self.graphs.entry(graph).or_default().is_invalidated = true;
        Err(CUresult::CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED)
    }

    /// Runs `work`, or adds it to the stream's capture and gives its node.
    pub fn enqueue(&mut self, raw: CUstream, work: Work) -> Outcome<Option<usize>> {
        let (node, stream) = (self.new_handle(), self.stream(raw)?);
        let Some(graph) = stream.capture else {
            self.run(work);
            return Ok(None);
        };
        let frontier =
            std::mem::replace(&mut stream.frontier, vec![(node, CUgraphEdgeData::default())]);
        let graph = self.graphs.get_mut(&graph).ok_or(STALE)?;
        graph.nodes.insert(node, work);
        graph.edges.extend(frontier.into_iter().map(|(from, edge)| (from, node, edge)));
        Ok(Some(node))
    }

    pub fn run(&mut self, work: Work) {
        match work {
            Work::Kernel(launch) if self.functions.contains_key(&launch.function) => {
                self.launches.push(launch)
            }
            Work::Kernel(_) => {
                self.violations.push("a kernel of an unloaded module ran".to_owned())
            }
            Work::Host(function, data) => self.due.push(Box::new(move |status| {
                if status == CUresult::CUDA_SUCCESS {
                    // SAFETY: the contract of `cuLaunchHostFunc`.
                    unsafe { function(std::ptr::with_exposed_provenance_mut(data)) }
                }
            })),
        }
    }

    pub fn release(&mut self, object: usize) -> Outcome {
        let held = self.objects.get_mut(&object).ok_or(STALE)?;
        held.references -= 1;
        if let UserObject { references: 0, destroy, data } = *held {
            self.objects.remove(&object);
            // SAFETY: the contract of `cuUserObjectCreate`. It comes after the work already due.
            self.due.push(Box::new(move |_| unsafe {
                destroy(std::ptr::with_exposed_provenance_mut(data))
            }));
        }
        Ok(())
    }
}
