from tc_onnx.cli import main

main()
