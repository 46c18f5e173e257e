// Compares our declarations of ONNX Runtime's interface, which come before this in the namespace `ours`, with its own.
#include <onnxruntime_c_api.h>

#include <type_traits>

// A type as a call sees it. We leave their structures opaque, and pass their enumerations as ints.
template <typename T, typename = void> struct erase { using type = T; };
template <typename T> using erased = typename erase<std::remove_const_t<T>>::type;
template <typename T> struct erase<T, std::enable_if_t<std::is_class_v<T>>> { using type = void; };
template <typename T> struct erase<T, std::enable_if_t<std::is_enum_v<T>>> {
    using type = std::conditional_t<sizeof(T) == sizeof(int), int, T>;
};
template <typename T> struct erase<T *> { using type = erased<T> *; };
template <typename R, typename... A> struct erase<R(A...)> { using type = erased<R>(erased<A>...); };
template <typename R, typename... A> struct erase<R(A...) noexcept> : erase<R(A...)> {};
template <> struct erase<ours::ort_api> { using type = erased<const OrtApi *>; };

template <typename Ours, typename Theirs> constexpr bool alike = std::is_same_v<erased<Ours>, erased<Theirs>>;

// Each of our macros for a function expands to a value of this type.
template <size_t number, typename Signature> struct function {
    static constexpr size_t slot = number;
    using pointer = Signature *;
};
#undef ORT_FUNCTION
#define ORT_FUNCTION(slot, result, ...) function<slot, result(__VA_ARGS__)>()

#define SLOT(name) (offsetof(OrtApi, name) / sizeof(void *))
