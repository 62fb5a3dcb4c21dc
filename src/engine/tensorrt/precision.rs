//! Rewrites an FP32 network so that its convolutions run in FP16. TensorRT keeps the types that it is given.
//!
//! Only the convolutions and the layers between them change. What follows the last one stays FP32, because it
//! turns small numbers into pixels, and above 512 an FP16 number moves in steps of half a pixel.

use std::cell::RefCell;
use std::collections::{HashMap, HashSet};

use anyhow::{Context, Result};
use half::f16;
use rten_onnx::onnx::{AttributeProto, AttributeType, DataType, GraphProto, ModelProto, NodeProto, TensorProto};

/// The network with the same inputs and outputs. One that is already FP16 or quantised stays as it is.
pub(super) fn halve(onnx: &[u8]) -> Result<Vec<u8>> {
    let mut model = ModelProto::parse_buf(onnx)?;
    let graph = model.graph.as_mut().context("it has no graph")?;
    // A branch or a loop reads tensors that its node does not list.
    if graph.node.iter().flat_map(|node| &node.attribute).any(|attribute| attribute.g.is_some()) {
        log::warn!("this network has branches or loops, so its engine keeps the precision of its ONNX file");
        return Ok(onnx.to_vec());
    }
    let mut rewriter = Rewriter::new(graph);
    let before_convolution = needed_by(&graph.node, graph.node.iter().filter(|node| is_convolution(node)));
    for node in &graph.node {
        rewriter.add(node, node.output.iter().any(|name| before_convolution.contains(name)));
    }
    if rewriter.halves.is_empty() {
        return Ok(onnx.to_vec());
    }
    let Rewriter { nodes, initializers, .. } = rewriter;
    graph.node = nodes;
    graph.initializer.extend(initializers);
    graph.value_info.clear();
    prune(graph);
    Ok(model.write_buf()?)
}

fn operator(node: &NodeProto) -> &str {
    let standard = matches!(node.domain.as_deref(), None | Some("" | "ai.onnx"));
    node.op_type.as_deref().filter(|_| standard).unwrap_or_default()
}

fn is_convolution(node: &NodeProto) -> bool {
    matches!(operator(node), "Conv" | "ConvTranspose")
}

/// For an operator that is safe in FP16, how many of its first inputs share the type of its outputs.
/// Sums over many values, powers and quotients are left out, since they overflow.
fn typed_inputs(node: &NodeProto) -> Option<usize> {
    match operator(node) {
        "Conv" | "ConvTranspose" | "Add" | "Sub" | "Mul" | "Concat" | "Clip" | "PRelu" => Some(node.input.len()),
        "Relu" | "LeakyRelu" | "Sigmoid" | "HardSigmoid" | "HardSwish" | "Tanh" | "MaxPool" | "Resize" | "Split"
        | "Slice" | "Reshape" | "Transpose" | "Identity" => Some(1),
        _ => None,
    }
}

/// Every tensor that these nodes read, directly or not.
fn needed_by<'a>(nodes: &[NodeProto], readers: impl Iterator<Item = &'a NodeProto>) -> HashSet<String> {
    with_sources(nodes, readers.flat_map(|node| node.input.iter().cloned()).collect())
}

fn with_sources(nodes: &[NodeProto], mut tensors: HashSet<String>) -> HashSet<String> {
    for node in nodes.iter().rev() {
        if node.output.iter().any(|name| tensors.contains(name)) {
            tensors.extend(node.input.iter().filter(|name| !name.is_empty()).cloned());
        }
    }
    tensors
}

fn prune(graph: &mut GraphProto) {
    let needed = with_sources(&graph.node, graph.output.iter().filter_map(|output| output.name.clone()).collect());
    let is_needed = |name: &Option<String>| name.as_ref().is_some_and(|name| needed.contains(name));
    graph.node.retain(|node| node.output.iter().any(|name| needed.contains(name)));
    graph.initializer.retain(|tensor| is_needed(&tensor.name));
    // Older exporters list the weights as inputs too.
    graph.input.retain(|input| is_needed(&input.name));
}

struct Rewriter<'a> {
    /// Constants by name, and whether that name has them as FP32.
    constants: HashMap<&'a str, (&'a TensorProto, bool)>,
    /// The tensors that have an FP16 twin.
    halves: HashSet<&'a str>,
    /// Those of them that are computed in FP16.
    computed: HashSet<&'a str>,
    nodes: Vec<NodeProto>,
    initializers: Vec<TensorProto>,
}

fn twin(name: &str) -> String {
    format!("{name}:fp16")
}

fn cast(from: String, to: String, data_type: DataType) -> NodeProto {
    let attribute = AttributeProto {
        name: Some("to".into()),
        i: Some(data_type.0.into()),
        r#type: Some(AttributeType::INT),
        ..Default::default()
    };
    NodeProto {
        name: Some(format!("{to}:cast")),
        op_type: Some("Cast".into()),
        input: vec![from],
        output: vec![to],
        attribute: vec![attribute],
        domain: None,
    }
}

fn is_single(tensor: &TensorProto) -> bool {
    tensor.data_type == Some(DataType::FLOAT)
}

impl<'a> Rewriter<'a> {
    fn new(graph: &'a GraphProto) -> Self {
        let constants = graph.initializer.iter().filter_map(|tensor| Some((tensor.name.as_deref()?, tensor)));
        Self {
            constants: constants.map(|(name, tensor)| (name, (tensor, is_single(tensor)))).collect(),
            halves: HashSet::new(),
            computed: HashSet::new(),
            nodes: Vec::new(),
            initializers: Vec::new(),
        }
    }

    fn add(&mut self, node: &'a NodeProto, before_convolution: bool) {
        self.follow_constant(node);
        let halved = typed_inputs(node).filter(|&typed| {
            if is_convolution(node) {
                node.input.get(1).and_then(|weights| self.constants.get(&**weights)).is_some_and(|weights| weights.1)
            } else {
                let reads_half = node.input.iter().take(typed).any(|name| self.computed.contains(&**name));
                // Pooling may have a second output, of indices.
                reads_half && before_convolution && (node.output.len() == 1 || operator(node) == "Split")
            }
        });
        let Some(typed) = halved else { return self.nodes.push(node.clone()) };
        let mut half_node = node.clone();
        for (name, half_name) in node.input.iter().zip(&mut half_node.input).take(typed) {
            if !name.is_empty() {
                self.make_twin(name);
                *half_name = twin(name);
            }
        }
        half_node.output = node.output.iter().map(|name| twin(name)).collect();
        self.nodes.push(half_node);
        for name in &node.output {
            self.halves.insert(name);
            self.computed.insert(name);
            // Pruned unless an FP32 layer reads it.
            self.nodes.push(cast(twin(name), name.clone(), DataType::FLOAT));
        }
    }

    /// Weights stay constants through the nodes that only rename or widen them.
    fn follow_constant(&mut self, node: &'a NodeProto) {
        let source = node.input.first().and_then(|name| self.constants.get(&**name)).copied();
        let widens = || node.attribute.iter().any(|to| to.name.as_deref() == Some("to") && to.i == Some(1));
        let constant = match operator(node) {
            "Constant" => {
                node.attribute.iter().find_map(|value| value.t.as_ref()).map(|value| (value, is_single(value)))
            }
            "Identity" => source,
            "Cast" if widens() => source
                .filter(|(tensor, _)| is_single(tensor) || tensor.data_type == Some(DataType::FLOAT16))
                .map(|(tensor, _)| (tensor, true)),
            _ => None,
        };
        self.constants.extend(node.output.first().map(String::as_str).zip(constant));
    }

    fn make_twin(&mut self, name: &'a str) {
        if !self.halves.insert(name) {
            return;
        }
        let Some(&(tensor, _)) = self.constants.get(name).filter(|(tensor, _)| tensor.external_data.is_empty()) else {
            return self.nodes.push(cast(name.into(), twin(name), DataType::FLOAT16));
        };
        let mut half = TensorProto { name: Some(twin(name)), data_type: Some(DataType::FLOAT16), ..tensor.clone() };
        if is_single(tensor) {
            let raw = half.raw_data.take().unwrap_or_default().into_inner();
            let singles = raw.as_chunks().0.iter().copied().map(f32::from_le_bytes).chain(half.float_data.drain(..));
            half.raw_data = Some(RefCell::new(singles.flat_map(|value| f16::from_f32(value).to_le_bytes()).collect()));
        }
        self.initializers.push(half);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const SHIPPED: [&[u8]; 2] =
        [include_bytes!("../../../engines/detector.onnx"), include_bytes!("../../../engines/classifier.onnx")];

    #[test]
    fn every_convolution_is_fp16_and_nothing_after_the_last() {
        for onnx in SHIPPED {
            let [before, after] =
                [onnx, &halve(onnx).unwrap()].map(|onnx| ModelProto::parse_buf(onnx).unwrap().graph.unwrap());
            let convolutions = |graph: &GraphProto| graph.node.iter().filter(|node| is_convolution(node)).count();
            assert_eq!(convolutions(&before), convolutions(&after));
            let trunk = needed_by(&after.node, after.node.iter().filter(|node| is_convolution(node)));
            let is_half = |name: &String| name.ends_with(&twin(""));
            for node in &after.node {
                if is_convolution(node) {
                    let weights = after.initializer.iter().find(|tensor| tensor.name.as_ref() == Some(&node.input[1]));
                    assert_eq!(weights.unwrap().data_type, Some(DataType::FLOAT16));
                    assert!(node.input.iter().all(is_half), "{node:?}");
                } else {
                    assert!(node.output.iter().all(|name| !is_half(name) || trunk.contains(name)), "{node:?}");
                }
            }
            // One on the way in and one for each head: a cast between two layers would keep them from being fused.
            let casts = after.node.iter().filter(|node| operator(node) == "Cast");
            assert!(casts.filter(|cast| cast.input.iter().chain(&cast.output).any(is_half)).count() <= 4);
        }
    }

    #[test]
    fn a_network_that_is_already_fp16_is_left_alone() {
        let once = halve(SHIPPED[0]).unwrap();
        assert!(halve(&once).unwrap() == once);
    }
}
