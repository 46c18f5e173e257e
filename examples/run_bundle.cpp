// Loads a CPU bundle through ONNX Runtime's own API, runs it on made-up inputs, and prints its outputs.
//
//     micromamba create -p ./ort -c conda-forge 'onnxruntime-cpp=*=*cpu'
//     export CPATH=ort/include/onnxruntime/core/session
//     c++ -std=c++17 run_bundle.cpp -o run_bundle -L ort/lib -Wl,-rpath,"$PWD/ort/lib" -lonnxruntime
//     ./run_bundle model.tc [SIZE OF EACH OPEN DIMENSION]
//
// A bundle holds native code. Load only those that you trust.
#include <onnxruntime_cxx_api.h>

#include <algorithm>
#include <filesystem>
#include <fstream>
#include <iostream>
#include <iterator>
#include <stdexcept>
#include <string>
#include <vector>

namespace fs = std::filesystem;

// The first two fields of a manifest are `format` and `library`, so this needs no JSON parser.
static std::string field(const std::string &manifest, const std::string &name) {
    size_t key = manifest.find('"' + name + '"');
    size_t start = manifest.find_first_not_of(" \t\r\n\"", manifest.find(':', key) + 1);
    if (key == manifest.npos || start == manifest.npos) throw std::runtime_error("the manifest has no " + name);
    return manifest.substr(start, manifest.find_first_of(" \t\r\n\",}", start) - start);
}

static Ort::Session open_bundle(const Ort::Env &env, const fs::path &bundle) {
    std::ifstream file(bundle / "manifest.json");
    if (!file) throw std::runtime_error("cannot read " + (bundle / "manifest.json").string());
    std::string manifest(std::istreambuf_iterator<char>(file), {});
    if (std::string format = field(manifest, "format"); format != "1")
        throw std::runtime_error("the bundle has format " + format + ", and this program reads format 1");

    Ort::SessionOptions options;
    if (std::string library = field(manifest, "library"); library != "null")  // null where no kernel was kept
        options.RegisterCustomOpsLibrary(fs::absolute(bundle / library).c_str());
    return Ort::Session(env, (bundle / "model.onnx").c_str(), options);
}

// Calls `visit` with the tensor's elements and their count.
template <typename Visit> static void with_elements(Ort::Value &tensor, Visit visit) {
    auto info = tensor.GetTensorTypeAndShapeInfo();
    size_t count = info.GetElementCount();
    switch (info.GetElementType()) {
    case ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT: return visit(tensor.GetTensorMutableData<float>(), count);
    case ONNX_TENSOR_ELEMENT_DATA_TYPE_DOUBLE: return visit(tensor.GetTensorMutableData<double>(), count);
    case ONNX_TENSOR_ELEMENT_DATA_TYPE_INT32: return visit(tensor.GetTensorMutableData<int32_t>(), count);
    case ONNX_TENSOR_ELEMENT_DATA_TYPE_INT64: return visit(tensor.GetTensorMutableData<int64_t>(), count);
    case ONNX_TENSOR_ELEMENT_DATA_TYPE_BOOL: return visit(tensor.GetTensorMutableData<bool>(), count);
    default: throw std::runtime_error("this program lacks ONNX's type " + std::to_string(info.GetElementType()));
    }
}

// Floats fall from 1.5 by quarters, over and over. As integers those are 1 and 0, which suit tokens and masks.
static Ort::Value made_up_input(const Ort::TypeInfo &type, int64_t open_size) {
    auto info = type.GetTensorTypeAndShapeInfo();
    std::vector<int64_t> shape = info.GetShape();
    std::replace(shape.begin(), shape.end(), int64_t{-1}, open_size);
    Ort::AllocatorWithDefaultOptions allocator;
    Ort::Value tensor = Ort::Value::CreateTensor(allocator, shape.data(), shape.size(), info.GetElementType());
    with_elements(tensor, [](auto *elements, size_t count) {
        for (size_t n = 0; n < count; n++) elements[n] = 1.5 - n % 7 * 0.25;
    });
    return tensor;
}

int main(int argc, char **argv) try {
    if (argc < 2 || argc > 3) throw std::runtime_error("usage: run_bundle BUNDLE [SIZE OF EACH OPEN DIMENSION]");
    int64_t open_size = argc == 3 ? std::stoll(argv[2]) : 1;

    Ort::Env env;
    Ort::Session session = open_bundle(env, argv[1]);
    Ort::IoBinding binding(session);
    Ort::AllocatorWithDefaultOptions allocator;
    for (size_t n = 0; n < session.GetInputCount(); n++) {
        Ort::Value input = made_up_input(session.GetInputTypeInfo(n), open_size);
        binding.BindInput(session.GetInputNameAllocated(n, allocator).get(), input);
    }
    for (size_t n = 0; n < session.GetOutputCount(); n++)
        binding.BindOutput(session.GetOutputNameAllocated(n, allocator).get(), allocator.GetInfo());

    session.Run(Ort::RunOptions(), binding);

    std::vector<std::string> names = binding.GetOutputNames();
    std::vector<Ort::Value> outputs = binding.GetOutputValues();
    std::cout.precision(9);
    for (size_t n = 0; n < outputs.size(); n++) {
        std::cout << names[n] << ':';
        with_elements(outputs[n], [](auto *elements, size_t count) {
            for (size_t at = 0; at < count; at++) std::cout << ' ' << elements[at];
        });
        std::cout << '\n';
    }
} catch (const std::exception &error) {
    std::cerr << "run_bundle: " << error.what() << '\n';
    return 1;
}
